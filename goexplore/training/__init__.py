"""What every role of an agent trains with: environments, the collector and checkpoints. Also the `train` job."""
