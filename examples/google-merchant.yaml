# A Google Merchant Center text feed as the catalogue, beside a log that has afterclick's own columns.
# Tested only on generated files in the documented layout.
data:
  events: events.csv
  items:
    path: feed.tsv
    # availability, product_type, item_group_id, link and image_link are read without a mapping.
    columns:
      item_id: id
      price: ["sale_price?", price]  # the first that is filled
