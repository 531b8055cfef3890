from spanbook.interfaces.cli.main import main

raise SystemExit(main())
