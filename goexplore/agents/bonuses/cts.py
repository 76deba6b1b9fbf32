from goexplore.agents.bonuses.density import pseudo_count_bonus as pseudo_count_bonus  # TRANSITIONAL
