"""The learner and the parts that plug into it. Everything here is pure."""
