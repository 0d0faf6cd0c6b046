// The entries of a Keras Functional model as a graph.
#include <switchyard/input.hpp>
#include <switchyard/ops.hpp>

#include "files/keras_ops.hpp"
#include "files/reader.hpp"
#include "files/taken_masks.hpp"
#include "files/values.hpp"
#include "graph/leaves.hpp"
#include "model/run_order.hpp"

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

// Of an argument, as far as Keras's promotion goes: a Python integer takes the dtype of the others.
DType demanded_dtype(const Config& value) {
  if (std::holds_alternative<Index>(value.value())) return boolean;
  return read_as<Array>(value).dtype();
}

// Our arithmetic on bytes gives int32. Keras's gives bytes, and wraps.
Tensor wrapped(const Tensor& y, const std::string& class_name, DType operands) {
  static constexpr std::array arithmetic{
      "Absolute", "Add",      "Clip",  "FloorDivide", "Maximum",  "Minimum", "Mod",
      "Multiply", "Negative", "Power", "Square",      "Subtract", "Where"};
  if (operands != uint8 || y.dtype() != int32 || std::ranges::count(arithmetic, class_name) == 0)
    return y;
  return ops::cast(ops::mod(y, 256), uint8);
}

DType widest_dtype(const Tensors& tensors) {
  DType widest = boolean;
  for (const Tensor& x : tensors) widest = promote(widest, x.dtype());
  return widest;
}

class KerasGraphReader {
 public:
  KerasGraphReader(const Config& config, LayerReader& reader, Children& children)
      : written_by_(reader.source().written_by),
        has_masks_(reader.source().has_masks),
        is_nested_(reader.is_nested()) {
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
          if (object.get("own_name").is_text())
            state_of(entry.layer).name = object.at("own_name").text();
        }
        for (const Config& call : object.at("inbound_nodes").list())
          calls_.push_back({&object, &call, entry.layer});
      }
      entry.count = calls_.size() - entry.first;
      require(entries_.emplace(name, entry).second, "two layers are named \"{}\"", name);
    }
    for (const std::size_t position : call_order(config.at("output_layers")))
      make_call(calls_[position]);
  }

  Tensors inputs(const Config& triples) const {
    Tensors tensors;
    for (const Config& triple : exact_ends(triples)) tensors.push_back(tensor_at(triple));
    return tensors;
  }

  Tensors outputs(const Config& triples) const {
    Tensors tensors = inputs(triples);
    for (Tensor& y : tensors) {
      // An op would change the name of the output, which only the outermost model needs.
      if (taken_.include(y)) y = is_nested_ ? without_mask(y) : with_mask(y, {});
    }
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

  Config::List exact_ends(const Config& triples) const {
    Config::List ends;
    for_each_leaf(triples, is_triple, [&](const Config& triple) {
      // Here alone, Keras counts the calls of a nested Functional model from 1.
      const Entry& entry = entry_of(triple);
      const bool is_shifted = entry.object->at("class_name") == "Functional";
      Config::List exact = triple.list();
      const Index given = triple.at(1).integer();
      if (is_shifted) exact[1] = (given > 0 ? given : static_cast<Index>(entry.count)) - 1;
      ends.emplace_back(std::move(exact));
    });
    return ends;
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
  std::vector<std::size_t> call_order(const Config& output_triples) {
    std::vector<std::size_t> ready;
    std::vector<GraphCall> graph;
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      graph.push_back(
          {calls_[i].object != nullptr ? static_cast<const void*>(calls_[i].object) : &calls_[i],
           {}});
      if (calls_[i].object != nullptr) {
        for_each_leaf(*calls_[i].arguments, is_keras_tensor, [&](const Config& tensor) {
          graph[i].arguments.push_back(call_at(tensor.at("config").at("keras_history")));
          calls_[graph[i].arguments.back()].users.push_back(i);
          ++calls_[i].missing;
        });
      }
      if (calls_[i].missing == 0) ready.push_back(i);
    }
    for (std::size_t next = 0; next < ready.size(); ++next) {
      for (const std::size_t user : calls_[ready[next]].users) {
        if (--calls_[user].missing == 0) ready.push_back(user);
      }
    }
    for (const Call& call : calls_) {
      if (call.missing > 0) fail("layer {} depends on a cycle of layers", call.object->at("name"));
    }
    if (!attention_takes_masks()) return ready;
    std::vector<std::size_t> outputs;
    for (const Config& triple : exact_ends(output_triples)) outputs.push_back(call_at(triple));
    return run_order(graph, outputs);
  }

  bool attention_takes_masks() const { return has_masks_ && written_by_ >= first_to_take_masks; }

  // A nested model meets its masks only when it is called, so it takes an op to keep them out.
  Tensor without_mask(const Tensor& x) const {
    if (!mask_of(x).defined() && (!is_nested_ || !has_masks_)) return x;
    return x.dtype() == boolean ? x & x : x * ops::constant(Array(1).astype(x.dtype()));
  }

  void make_call(Call& call) {
    if (call.layer.defined()) {
      call.outputs = call_layer(call.layer, *call.arguments);
    } else if (call.object != nullptr) {
      call.outputs = call_op(*call.object, *call.arguments);
    }
  }

  // Where an op changes nothing, ours gives the same tensor. Keras's does only if it is a cast, and
  // so keeps the mask.
  Tensors call_op(const Config& object, const Config& call) const {
    Tensors operands;
    Tensors results = call_keras_op(
        object, call, [&](const Config& value) { return operands.emplace_back(resolve(value)); });
    require(!written_by_.is_keras() || std::ranges::none_of(operands, is_text_placeholder),
            "the op {} is not supported on texts", object.at("class_name"));
    const bool is_cast =
        object.at("class_name") == "Cast" || object.at("class_name") == "ConvertToTensor";
    DType widest = widest_dtype(operands);
    if (widest == uint8 && written_by_.is_keras()) {
      for (const Config& value : call.at("args").list()) {
        if (value.is_number() || value.get("class_name") == "__numpy__" ||
            value.get("class_name") == "__tensor__")
          widest = promote(widest, demanded_dtype(value));
      }
      results[0] = wrapped(results[0], object.at("class_name").text(), widest);
    }
    for (Tensor& y : results) {
      const auto same = std::ranges::find_if(operands, [&](const Tensor& x) { return x.is(y); });
      if (same != operands.end()) y = is_cast ? *same : without_mask(*same);
    }
    return results;
  }

  Tensors call_layer(const Layer& layer, const Config& call) {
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
      for (Tensor& x : given) {
        if (taken_.include(x)) x = without_mask(x);
      }
      options.initial_state = resolve_all(take("initial_state"));
      const auto single = [&](const Config& value) {
        return value.is_null() ? Tensor() : resolve(value);
      };
      options.query_mask = single(take("query_mask"));
      // It goes by the query's own mask, whatever it is given.
      if (written_by_ >= first_to_take_masks && state_of(layer).class_name == "MultiHeadAttention")
        options.query_mask = {};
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
        if (options.mask.defined() && is_real(options.mask.dtype()) && written_by_.major >= 3 &&
            state_of(layer).class_name == "Softmax")
          options.mask = options.mask > 0.5;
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
    Tensors results = layer.call(inputs, options);
    if (written_by_.is_keras() && makes_own_weights(layer))
      results[0] = wrapped(results[0], state_of(layer).class_name, widest_dtype(inputs));
    if (attention_takes_masks()) taken_.note_call(layer, inputs, results);
    return results;
  }

  KerasVersion written_by_;
  bool has_masks_, is_nested_;
  TakenMasks taken_;
  std::unordered_map<std::string, Entry> entries_;
  std::vector<Call> calls_;
};

}  // namespace

Layer read_keras_graph(const Config& config, LayerReader& reader, Children& children) {
  const KerasGraphReader graph(config, reader, children);
  return Layer(std::make_shared<FunctionalImpl>(graph.inputs(config.at("input_layers")),
                                                graph.outputs(config.at("output_layers")),
                                                layer_options(config), reader.new_seed()));
}

}  // namespace switchyard::detail
