"""The demo and the benchmarks that need stock OpenVINO."""
