"""Looking at data, pipelines and builds. It returns text or data, and prints nothing."""
