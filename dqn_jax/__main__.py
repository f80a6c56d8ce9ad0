from dqn_jax.cli import main

raise SystemExit(main())
