command -v jq >/dev/null || { apt-get update -qq && apt-get install -y -qq jq; }
