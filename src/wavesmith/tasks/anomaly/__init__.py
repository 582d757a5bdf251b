"""The anomaly task: how unusual a recording is, learned from normal sound alone."""
