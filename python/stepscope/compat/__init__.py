"""Other profilers' interfaces on stepscope's recorder; see docs/migrating.md."""
