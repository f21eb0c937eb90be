"""The HeTu-v2 network on detectron2. All but ``interface`` and ``config`` need torch."""
