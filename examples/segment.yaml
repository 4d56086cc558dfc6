# Segment's calls as JSON Lines in segment-logs/, gzipped or not, following its Ecommerce V2 spec.
# Tested only on generated files in the documented layout. A name that ends in ? may be absent.
data:
  events: segment-logs
  columns:
    event: [event, type]  # page and identify calls have only a type
    event_id: messageId?
    user_id: [anonymousId, "userId?"]  # a server's calls may have only the second
    customer_id: userId?
    item_id: ["properties.products.product_id?", "properties.product_id?"]
    position: ["properties.products.position?", "properties.position?"]
    scenario: properties.list_id?  # it names the widget, not one showing of it
    order_id: properties.order_id?
    unit_price: properties.products.price?
    quantity: properties.products.quantity?
    value: null  # Segment's value and revenue are a whole order's, and not a line's
    revenue: null
    order_total: ["properties.revenue?", "properties.total?"]
  event_names:
    impression: Product List Viewed
    click: [Product Clicked, Product Viewed]  # where both tell of one click, it counts once
    cart: Product Added
    purchase: Order Completed
    refund: Order Refunded
    ignore: "*"
