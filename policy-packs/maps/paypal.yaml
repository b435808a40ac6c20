# PayPal's agent toolkit. Amounts are in major units, and a failure is an `error` object.
format: 1
server: [paypal, "paypal-*"]
tools:
  - tool: create_refund
    kind: refund
    # With no amount it refunds the whole capture.
    amount:
      value: [args.amount.value, earlier(args.capture_id).amount.value]
      units: major
      currency: [args.amount.currency_code, earlier(args.capture_id).amount.currency_code]
    ids: args.capture_id
    success: { result.id: "*", result.status: COMPLETED }
    pending: { result.status: PENDING }
  - tool: create_order
    kind: order
    amount: { value: "args.items[].itemCost", times: "args.items[].quantity", units: major, currency: args.currencyCode }
    success: { result.id: "*" }
  - tool: pay_order
    kind: charge
    ids: args.id
  - tool: create_invoice
    kind: create
    amount:
      value: args.items[].unit_amount.value
      times: args.items[].quantity
      units: major
      currency: [args.detail.currency_code, "args.items[].unit_amount.currency_code"]
    recipient: args.primary_recipients[].billing_info.email_address
  - tool: send_invoice
    kind: send
    recipient: args.additional_recipients[]
    ids: args.invoice_id
  - tool: accept_dispute_claim
    kind: refund
    amount:
      value: earlier(args.dispute_id).dispute_amount.value
      units: major
      currency: earlier(args.dispute_id).dispute_amount.currency_code
    ids: args.dispute_id
