# Snowplow's events table with its ecommerce plugin, saved as JSON or Parquet in snowplow/.
# Tested only on generated files in the documented layout. A name that ends in ? may be absent.
# Some BigQuery loaders end each column with the schema's whole version, as in product_1_0_0.
data:
  events: snowplow
  columns:
    timestamp: derived_tstamp
    event: [unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1.type, "event_name?"]
    scenario: unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1.name?
    user_id: domain_userid
    customer_id: user_id?
    item_id: contexts_com_snowplowanalytics_snowplow_ecommerce_product_1.id
    position: contexts_com_snowplowanalytics_snowplow_ecommerce_product_1.position?
    unit_price: contexts_com_snowplowanalytics_snowplow_ecommerce_product_1.price?
    quantity: contexts_com_snowplowanalytics_snowplow_ecommerce_product_1.quantity?
    order_id:
      - contexts_com_snowplowanalytics_snowplow_ecommerce_transaction_1.transaction_id?
      - contexts_com_snowplowanalytics_snowplow_ecommerce_refund_1.transaction_id?
    order_total: contexts_com_snowplowanalytics_snowplow_ecommerce_refund_1.refund_amount?
    # Without data.items, these make the catalogue.
    title: contexts_com_snowplowanalytics_snowplow_ecommerce_product_1.name?
    category: contexts_com_snowplowanalytics_snowplow_ecommerce_product_1.category?
    brand: contexts_com_snowplowanalytics_snowplow_ecommerce_product_1.brand?
    price: contexts_com_snowplowanalytics_snowplow_ecommerce_product_1.price?
  event_names:
    impression: list_view
    click: [list_click, product_view]  # where both tell of one click, it counts once
    cart: add_to_cart
    purchase: transaction
    ignore: "*"  # refund is our name too
