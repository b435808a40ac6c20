format: 1
name: finance
description: Holds large payouts for a person, and believes no write that only the client reports.

accept_reported_writes: false

# Assumed when a call names no currency.
default_currency: USD

# A payout in a currency that is not listed cannot be compared, so it is held.
limits:
  payout:
    USD: 1000
    EUR: 1000
    GBP: 800
    CHF: 900
    CAD: 1400
    AUD: 1500
    JPY: 150000

rules:
  - id: fin.payout
    when: before
    if: action.pays_out && action.amount > limits.payout
    effect: hold
    message: a payment or refund over the limit needs a person's approval
    motive: Segregation of duties (SOC 2 CC6.3). No law sets the figure.
