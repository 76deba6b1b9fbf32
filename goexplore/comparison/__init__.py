"""`compare`: environments by methods by seeds, run as ordinary jobs and summed up."""
