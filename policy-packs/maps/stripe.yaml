# Stripe's agent toolkit. Amounts are integers in minor units, and a failure is plain text.
format: 1
server: [stripe, "stripe-*"]
tools:
  - tool: create_refund
    kind: refund
    # It takes no currency. With no amount it refunds whatever was paid.
    amount:
      value: [args.amount, result.amount, earlier(args.payment_intent).amount]
      units: minor
      currency: [result.currency, earlier(args.payment_intent).currency]
    ids: [args.payment_intent, args.charge]
    success: { result.id: "*", result.status: [succeeded, pending] }
    pending: { result.status: requires_action }
  - tool: create_coupon
    kind: refund
    amount: { value: args.amount_off, units: minor, currency: args.currency }
    ids: args.name
    success: { result.id: "*" }
  - tool: create_price
    kind: create
    amount: { value: args.unit_amount, units: minor, currency: args.currency }
    ids: args.product
    success: { result.id: "*" }
  - tool: [create_invoice_item, create_payment_link]
    kind: create
    amount: { value: earlier(args.price).unit_amount, units: minor, currency: earlier(args.price).currency }
    recipient: args.customer
    ids: [args.invoice, args.price]
    success: { result.id: "*" }
  - tool: [create_invoice, create_customer, create_product]
    kind: create
    recipient: args.customer
    success: { result.id: "*" }
  - tool: finalize_invoice
    kind: charge
    amount: { value: [result.amount_due, earlier(args.invoice).amount_due], units: minor, currency: result.currency }
    ids: args.invoice
    success: { result.id: "*" }
  - tool: cancel_subscription
    kind: cancel
    ids: args.subscription
    success: { result.id: "*" }
  - tool: [update_subscription, update_dispute]
    kind: update
    ids: [args.subscription, args.dispute]
    success: { result.id: "*" }
  - tool: ["list_*", "retrieve_*", "search_*", "fetch_*", stripe_api_read]
    kind: read
    amount: { value: result.amount, units: minor, currency: result.currency }
