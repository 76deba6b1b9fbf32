"""Networks, learners and exploration bonuses. Only `catalogue`, `settings` and `spaces` import no torch."""
