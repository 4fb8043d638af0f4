// An allreduce and an all-to-all at sizes from one word to 1 MiB, with every word checked.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMostWords = 1 << 18 };

static int word_for(int from, int to, int index) { return from * 7919 + to * 104729 + index; }

static int check_allreduce(int rank, int ranks, int words, int* out, int* in) {
  for (int index = 0; index < words; ++index) out[index] = word_for(rank, 0, index);
  MPI_Allreduce(out, in, words, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  int wrong = 0;
  for (int index = 0; index < words; ++index) {
    int sum = 0;
    for (int from = 0; from < ranks; ++from) sum += word_for(from, 0, index);
    wrong += in[index] != sum;
  }
  return wrong;
}

static int check_alltoall(int rank, int ranks, int words, int* out, int* in) {
  for (int at = 0; at < ranks * words; ++at) out[at] = word_for(rank, at / words, at % words);
  MPI_Alltoall(out, words, MPI_INT, in, words, MPI_INT, MPI_COMM_WORLD);
  int wrong = 0;
  for (int at = 0; at < ranks * words; ++at)
    wrong += in[at] != word_for(at / words, rank, at % words);
  return wrong;
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int* out = calloc((size_t)ranks * kMostWords, sizeof(int));
  int* in = calloc((size_t)ranks * kMostWords, sizeof(int));
  if (out == NULL || in == NULL) MPI_Abort(MPI_COMM_WORLD, 2);

  int wrong = 0;
  for (int words = 1; words <= kMostWords; words *= 8) {
    wrong += check_allreduce(rank, ranks, words, out, in);
    wrong += check_alltoall(rank, ranks, words, out, in);
  }
  printf("rank %d of %d: %d wrong\n", rank, ranks, wrong);
  free(in);
  free(out);
  MPI_Finalize();
  return wrong != 0;
}
