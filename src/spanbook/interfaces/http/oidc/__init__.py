"""People sign in through OpenID Connect. Only `provider` loads Authlib."""
