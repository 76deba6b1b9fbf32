from goexplore.agents.learners.posteriors import covariance_root as covariance_root  # TRANSITIONAL
