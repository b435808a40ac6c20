# The reference Slack server and korotovsky's.
format: 1
server: [slack, "slack-*"]
tools:
  - tool: [slack_post_message, slack_reply_to_thread, post_message, reply_to_thread]
    kind: message
    recipient: args.channel_id
    success: { result.ok: "true" }
  - tool: conversations_add_message
    kind: message
    recipient: args.channel_id
  - tool: [conversations_history, conversations_replies, conversations_search_messages, channels_list]
    kind: read
