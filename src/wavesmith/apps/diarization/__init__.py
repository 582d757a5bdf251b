"""Who spoke when: find speech, embed windows of it, cluster them, and lay the clusters back on the timeline."""
