"""Speaker verification: a voice embedding, judged on unseen speakers."""
