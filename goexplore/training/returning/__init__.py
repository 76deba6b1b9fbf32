"""Go-Explore where nothing can be restored: a goal-conditioned policy returns to the cells (Ecoffet et al., 2021)."""
