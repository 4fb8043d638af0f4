// A job of 2,000 allreduces of 64 bytes and 30 of 1 MiB. Prints the microseconds of a small one.
#include <mpi.h>
#include <stdio.h>

enum { kSmall = 2000, kLarge = 30, kWords = (1 << 20) / sizeof(double) };

static double out[kWords];
static double in[kWords];

static double seconds_for(int rounds, int words) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double began = MPI_Wtime();
  for (int round = 0; round < rounds; ++round)
    MPI_Allreduce(out, in, words, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return (MPI_Wtime() - began) / rounds;
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const double small = seconds_for(kSmall, 64 / sizeof(double));
  const double large = seconds_for(kLarge, kWords);
  if (rank == 0) printf("%.1f %.1f\n", small * 1e6, large * 1e6);
  MPI_Finalize();
  return 0;
}
