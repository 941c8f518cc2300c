"""What a build remembers: params.json and manifest.json."""
