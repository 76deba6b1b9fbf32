from goexplore.agents.bonuses.density import decayed_bonus as decayed_bonus  # TRANSITIONAL
