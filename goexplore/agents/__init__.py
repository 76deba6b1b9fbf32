"""Networks, learners and exploration bonuses. Only `catalogue` and `settings` can be imported without torch."""
