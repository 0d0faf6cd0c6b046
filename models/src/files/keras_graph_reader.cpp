// The entries of a Keras Functional model as a graph.
#include <switchyard/ops/arrays.hpp>

#include "files/keras_ops.hpp"
#include "files/reader.hpp"
#include "files/values.hpp"

namespace switchyard::detail {
namespace {

using Visit = std::function<void(const Config&)>;

// In the order that Keras flattens: lists by position, dicts by key.
void for_each_leaf(const Config& value, bool (*is_leaf)(const Config&), const Visit& visit) {
  if (is_leaf(value)) {
    visit(value);
  } else if (value.is_list()) {
    for (const Config& entry : value.list()) for_each_leaf(entry, is_leaf, visit);
  } else if (value.is_dict()) {
    for (const auto& [key, entry] : value.dict()) for_each_leaf(entry, is_leaf, visit);
  }
}

bool is_triple(const Config& value) {
  return value.is_list() && !value.list().empty() && value.at(0).is_text();
}

bool is_argument(const Config& value) {
  return !value.is_list() && (!value.is_dict() || value.get("class_name").is_text());
}

class KerasGraphReader {
 public:
  KerasGraphReader(const Config& config, LayerReader& reader, Children& children) {
    ChildList list(children);
    for (const Config& object : config.at("layers").list()) {
      const std::string& name = object.at("name").text();
      Entry entry{&object, {}, calls_.size(), 0};
      if (is_input_layer(object)) {
        calls_.push_back({.outputs = {reader.read_input_layer(object)}});
      } else {
        if (!is_op_entry(object)) {
          entry.layer = reader.read(object);
          list.add(entry.layer, object);
        }
        for (const Config& call : object.at("inbound_nodes").list())
          calls_.push_back({&object, &call, entry.layer});
      }
      entry.count = calls_.size() - entry.first;
      require(entries_.emplace(name, entry).second, "two layers are named \"{}\"", name);
    }
    make_calls();
  }

  Tensors ends(const Config& triples) const {
    Tensors tensors;
    for_each_leaf(triples, is_triple, [&](const Config& triple) {
      // Here alone, Keras counts the calls of a nested Functional model from 1.
      const Entry& entry = entry_of(triple);
      const bool is_shifted = entry.object->at("class_name") == "Functional";
      Config::List exact = triple.list();
      const Index given = triple.at(1).integer();
      if (is_shifted) exact[1] = (given > 0 ? given : static_cast<Index>(entry.count)) - 1;
      tensors.push_back(tensor_at(exact));
    });
    return tensors;
  }

 private:
  struct Entry {
    const Config* object;
    Layer layer;
    std::size_t first, count;  // Of its calls.
  };
  struct Call {
    const Config* object = nullptr;  // Null for an input.
    const Config* arguments = nullptr;
    Layer layer{};
    Tensors outputs{};
    std::size_t missing = 0;  // Arguments that are not made yet.
    std::vector<std::size_t> users{};
  };

  const Entry& entry_of(const Config& triple) const {
    const auto found = entries_.find(triple.at(0).text());
    require(found != entries_.end(), "refers to a layer {} that it does not have", triple.at(0));
    return found->second;
  }

  std::size_t call_at(const Config& triple) const {
    const Entry& entry = entry_of(triple);
    const auto number = read_as<std::size_t>(triple.at(1));
    require(number < entry.count, "layer {} has no call {}", triple.at(0), number);
    return entry.first + number;
  }

  Tensor tensor_at(const Config& triple) const {
    const Tensors& outputs = calls_[call_at(triple)].outputs;
    const auto number = read_as<std::size_t>(triple.at(2));
    require(number < outputs.size(), "layer {} has no output {}", triple.at(0), number);
    return outputs[number];
  }

  Tensor resolve(const Config& value) const {
    if (is_keras_tensor(value)) return tensor_at(value.at("config").at("keras_history"));
    return ops::constant(read_as<Array>(value));
  }

  Tensors resolve_all(const Config& value) const {
    Tensors tensors;
    for_each_leaf(value, is_argument, [&](const Config& leaf) {
      if (!leaf.is_null()) tensors.push_back(resolve(leaf));
    });
    return tensors;
  }

  // A shared layer may consume a layer that is listed after it.
  void make_calls() {
    std::vector<std::size_t> ready;
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      if (calls_[i].object != nullptr) {
        for_each_leaf(*calls_[i].arguments, is_keras_tensor, [&](const Config& tensor) {
          calls_[call_at(tensor.at("config").at("keras_history"))].users.push_back(i);
          ++calls_[i].missing;
        });
      }
      if (calls_[i].missing == 0) ready.push_back(i);
    }
    for (std::size_t next = 0; next < ready.size(); ++next) {
      Call& call = calls_[ready[next]];
      if (call.layer.defined()) {
        call.outputs = call_layer(call.layer, *call.arguments);
      } else if (call.object != nullptr) {
        call.outputs = call_keras_op(*call.object, *call.arguments,
                                     [this](const Config& value) { return resolve(value); });
      }
      for (const std::size_t user : call.users) {
        if (--calls_[user].missing == 0) ready.push_back(user);
      }
    }
    for (const Call& call : calls_) {
      if (call.missing > 0) fail("layer {} depends on a cycle of layers", call.object->at("name"));
    }
  }

  Tensors call_layer(const Layer& layer, const Config& call) const {
    CallOptions options;
    Tensors inputs = in_context(describe(layer), [&] {
      Tensors given = resolve_all(call.at("args"));
      Fields keywords(call.get("kwargs"));
      const auto take = [&](const char* keyword) {
        Config value;
        keywords(keyword, value);
        return value;
      };
      for (const char* keyword : {"inputs", "x", "sequences", "query", "value", "key"}) {
        for (const Tensor& tensor : resolve_all(take(keyword))) given.push_back(tensor);
      }
      require(!given.empty(), "is called without inputs");
      options.initial_state = resolve_all(take("initial_state"));
      const auto single = [&](const Config& value) {
        return value.is_null() ? Tensor() : resolve(value);
      };
      options.query_mask = single(take("query_mask"));
      options.value_mask = single(take("value_mask"));
      options.key_mask = single(take("key_mask"));
      options.attention_mask = single(take("attention_mask"));
      options.use_causal_mask = read_as(take("use_causal_mask"), false);
      options.return_attention_scores = read_as(take("return_attention_scores"), false);
      // Keras 3 overrides a stored `training` with that of the run. Keras 2 obeyed it.
      keywords.ignored("training");
      options.training = read_as<std::optional<bool>>(call.get("fixed_training"));
      const Config mask = take("mask");
      if (is_argument(mask)) {
        options.mask = single(mask);
      } else {
        std::size_t i = 0;
        for_each_leaf(mask, is_argument, [&](const Config& leaf) {
          require(i < given.size(), "has more masks than inputs");
          if (!leaf.is_null()) given[i] = with_mask(given[i], resolve(leaf));
          ++i;
        });
      }
      keywords.finish();
      return given;
    });
    // Keras 3's second argument is `initial_state`. Keras 2 put states in one list with the input.
    if (is_recurrent(layer) && call.at("args").list().size() > 1 && options.initial_state.empty()) {
      options.initial_state.assign(inputs.begin() + 1, inputs.end());
      inputs.resize(1);
    }
    return layer.call(inputs, options);
  }

  std::unordered_map<std::string, Entry> entries_;
  std::vector<Call> calls_;
};

}  // namespace

Layer read_keras_graph(const Config& config, LayerReader& reader, Children& children) {
  const KerasGraphReader graph(config, reader, children);
  return Layer(std::make_shared<FunctionalImpl>(graph.ends(config.at("input_layers")),
                                                graph.ends(config.at("output_layers")),
                                                layer_options(config), reader.new_seed()));
}

}  // namespace switchyard::detail
