upstream:
  command: [npx, "@modelcontextprotocol/server-filesystem", /srv]
principal: User::"erin"
policies: ./policies
store: ./bridle.db
audit: ./audit.jsonl
default: deny
tools:
  list_directory: pass
  read_text_file: guard
  read_media_file: {mode: guard, action: read_text_file}
  write_file: {mode: guard, action: files.write}
