"""The multiview distance regularised S-map (Chang et al. 2021), for networks of many species."""
