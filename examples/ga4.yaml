# Google Analytics 4's BigQuery export, with the events_* tables saved as JSON or Parquet in ga4/.
# Tested only on generated files in the documented layout. A name that ends in ? may be absent.
data:
  events: ga4
  columns:
    timestamp: event_timestamp
    event: event_name
    user_id: user_pseudo_id
    customer_id: user_id?  # GA4 has it only after a login
    item_id: items.item_id
    position: items.item_list_index?
    scenario: items.item_list_name?
    order_id: ecommerce.transaction_id?
    value: ["items.item_revenue?", "items.item_refund?"]
    unit_price: items.price?
    quantity: items.quantity?
    order_total: ["ecommerce.purchase_revenue?", "ecommerce.refund_value?"]
    # Without data.items, these make the catalogue.
    title: items.item_name?
    category: items.item_category?
    brand: items.item_brand?
    price: items.price?
  event_names:
    impression: view_item_list
    click: [select_item, view_item]  # where both tell of one click, it counts once
    cart: add_to_cart
    ignore: "*"  # purchase and refund are our names too
