"""Real servers, real processes and a scripted provider, shared by the tests and the benchmarks."""
