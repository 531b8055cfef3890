from spanbook.cli.main import main

raise SystemExit(main())
