"""The Gaussian process of a cohort: y = m(t) + d_arm(t) + x·β + g_individual(t) + noise."""
