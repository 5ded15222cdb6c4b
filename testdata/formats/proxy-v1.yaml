version: 1
upstream:
  url: https://mcp.example.com/mcp
  headers:
    Authorization: Bearer ${UPSTREAM_KEY}
principal: User::"erin"
policies: .
store: bridle.db
audit: audit.jsonl
timeout: 90s
resources: pass
default: deny
tools:
  list_directory: pass
  read_text_file: guard
  write_file: {mode: guard, action: files.write}
