"""`python -m minigraph` is the `minigraph` command."""

from minigraph.models.cli import main  # type: ignore[import-not-found, unused-ignore]

raise SystemExit(main())
