/* The small runtime: predicts with a model that was exported to a .safetensors file.
 *
 * Open a model, fill the buffers of its inputs, run it, and read its outputs. One thread uses a
 * predictor at a time, and the runtime starts none of its own. Texts and paths are UTF-8. */
#ifndef SWITCHYARD_RUNTIME_H
#define SWITCHYARD_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* After SY_ERROR, sy_last_error says why, and the predictor can still be used. */
typedef enum sy_status { SY_OK = 0, SY_ERROR = 1 } sy_status;

/* A bool is one byte, 0 or 1. */
typedef enum sy_dtype {
  SY_BOOL = 0,
  SY_UINT8 = 1,
  SY_INT32 = 2,
  SY_INT64 = 3,
  SY_FLOAT32 = 4,
  SY_FLOAT64 = 5
} sy_dtype;

typedef struct sy_predictor sy_predictor;

/* A field that is zero takes its default. Later releases only append fields. */
typedef struct sy_options {
  size_t size;            /* Must be sizeof(sy_options). */
  int64_t max_batch_size; /* The most rows in one run: 1. */

  /* If not zero, axis 1 of the inputs is time, and a run takes at most so many next steps. */
  int64_t max_steps;
  /* The steps that a stream's attention keeps: the inputs' fixed length, or else 1,024. */
  int64_t max_history;
  /* The names of the inputs that have steps, then NULL, if the model leaves that in doubt. */
  const char* const* streamed_inputs;

  /* A file that passes one of these is refused. */
  int64_t max_file_bytes;   /* 4 GiB */
  int64_t max_config_bytes; /* Its header: 64 MiB. */
  int64_t max_nesting;      /* Bodies in one another: 256. Each takes up to 4 KiB of stack. */
  int64_t max_ops;          /* 1,000,000 */
} sy_options;

enum { SY_MAX_RANK = 8 };

/* An input or an output. Its memory is the predictor's. */
typedef struct sy_tensor {
  const char* name;
  /* Row-major. NULL for an input that has a free size, and for an output until a run succeeds. */
  void* data;
  int64_t size;               /* The elements in `data`. */
  int64_t shape[SY_MAX_RANK]; /* -1 where a size is still free. An input's has the most rows. */
  int32_t rank;               /* -1 for an output whose axes depend on the run, until then. */
  sy_dtype dtype;
  int32_t has_rows;    /* Whether the first axis has the rows of a run, and so no fixed size. */
  int32_t is_text;     /* The last axis holds each text's bytes, and then zeros. */
  int32_t is_streamed; /* Whether it goes in, or comes out, a few steps at a time. */
} sy_tensor;

/* `options` may be NULL. On failure, *predictor is NULL. */
sy_status sy_open(const char* path, const sy_options* options, sy_predictor** predictor);
/* The bytes of such a file, which are not needed once this returns. */
sy_status sy_open_memory(const void* bytes, size_t size, const sy_options* options,
                         sy_predictor** predictor);
/* A predictor for another thread. It shares the weights, starts with the same inputs and states,
 * and draws random numbers of its own. Many threads may copy an idle predictor at once. */
sy_status sy_copy(const sy_predictor* original, sy_predictor** copy);
/* Copies outlive their original. NULL is ignored. */
void sy_close(sy_predictor* predictor);

size_t sy_input_count(const sy_predictor* predictor);
size_t sy_output_count(const sy_predictor* predictor);
/* One of the texts that the model's metadata has under `key`; NULL past the last. */
const char* sy_metadata(const sy_predictor* predictor, const char* key, size_t index);

/* The buffer starts as zeros, keeps its values between runs, and lasts until it is resized. */
sy_status sy_input(sy_predictor* predictor, size_t index, sy_tensor* input);
/* Sets the whole shape, with the most rows first. A stream may start again, so do this first. */
sy_status sy_resize_input(sy_predictor* predictor, size_t index, const int64_t* shape,
                          int32_t rank);

/* Predicts the first `rows` rows of the inputs that have rows; a stream takes one step. Once a
 * shape has been run, running it again allocates nothing and takes no lock. */
sy_status sy_run(sy_predictor* predictor, int64_t rows);
/* Takes the next steps of a stream. The buffer of each streamed input begins with them, as an array
 * of shape (rows, steps, ...). On failure, the stream is where it was. */
sy_status sy_run_steps(sy_predictor* predictor, int64_t rows, int64_t steps);

/* The values are read-only, and last until the next run or resize. An input that the model passes
 * on unchanged is not copied, so read the outputs before you fill the inputs again. */
sy_status sy_output(const sy_predictor* predictor, size_t index, sy_tensor* output);

/* Zeroes the states of stateful layers, and starts a stream again. */
sy_status sy_reset_states(sy_predictor* predictor);
/* Predictors that are given one seed draw alike from then on, here and in the full library. */
sy_status sy_set_random_seed(sy_predictor* predictor, uint64_t seed);

/* Why this thread's last failed call failed. It lasts until the next one fails. */
const char* sy_last_error(void);
/* Of the library, such as "0.2.0". */
const char* sy_version(void);

#ifdef __cplusplus
}
#endif

#endif
