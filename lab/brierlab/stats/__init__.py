"""Each statistic, once: arrays in, numbers out."""
