"""Networks for DQN that keep their doubt about action values, and explore by drawing from it."""
