/* Predicts from C, on the small runtime alone, with the model that ../serving/train.cpp exports. */
#include <stdio.h>
#include <string.h>
#include <switchyard/runtime.h>

enum { rows = 3 };

/* Each kind of sensor has its own branch: a sum, a product and a distance. */
static const float readings[rows][2] = {{0.5F, -0.25F}, {0.5F, -0.5F}, {-0.25F, 0.5F}};
static const int32_t kinds[rows] = {0, 1, 2};
static const float true_values[rows] = {0.25F, -0.25F, 0.75F};

static sy_status predict(sy_predictor* predictor, float* values) {
  sy_tensor x, kind, y;
  if (sy_input(predictor, 0, &x) != SY_OK || sy_input(predictor, 1, &kind) != SY_OK)
    return SY_ERROR;
  memcpy(x.data, readings, sizeof readings);
  memcpy(kind.data, kinds, sizeof kinds);
  if (sy_run(predictor, rows) != SY_OK || sy_output(predictor, 0, &y) != SY_OK) return SY_ERROR;
  memcpy(values, y.data, rows * sizeof *values);
  return SY_OK;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: sensors MODEL.safetensors\n", stderr);
    return 2;
  }
  const sy_options options = {.size = sizeof options, .max_batch_size = rows};
  sy_predictor* predictor = NULL;
  float values[rows];
  if (sy_open(argv[1], &options, &predictor) != SY_OK || predict(predictor, values) != SY_OK) {
    fprintf(stderr, "%s\n", sy_last_error());
    sy_close(predictor);
    return 1;
  }
  int good = 0;
  for (int row = 0; row < rows; ++row) {
    const float error = values[row] - true_values[row];
    printf("kind %d: %.3f, and truly %.3f\n", kinds[row], values[row], true_values[row]);
    good += error > -0.1F && error < 0.1F;
  }
  /* Errors come back as values. */
  const int refuses_more_rows = sy_run(predictor, rows + 1) == SY_ERROR;
  printf("one row too many: %s\n", sy_last_error());
  sy_close(predictor);
  return good == rows && refuses_more_rows ? 0 : 1;
}
