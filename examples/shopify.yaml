# Shopify's CSV exports of orders and of products. Each variant is an item, named by its SKU.
# Tested only on generated files. A name that ends in ? may be absent.
# Every order counts, cancelled or not, and a line's value is before discounts.
data:
  events:
    path: orders_export*.csv
    event: purchase
    columns:
      timestamp: Created at
      user_id: Email  # it is stored as it is, and the server must be sent the same id
      item_id: Lineitem sku
      order_id: Name
      unit_price: Lineitem price
      quantity: Lineitem quantity
  items:
    path: products_export*.csv
    columns:  # Shopify has two names for several of these
      item_id: ["Variant SKU?", "SKU?"]
      group_id: ["Handle?", "URL handle?"]
      category: ["Type?", "Product Category?"]
      brand: Vendor
      price: ["Variant Price?", "Price?"]
      available: ["Status?", "Published?"]  # whether the product is on sale; stock is not looked at
      description: ["Body (HTML)?", "Description?"]
      image_url: ["Variant Image?", "Variant image URL?", "Image Src?", "Product image URL?"]
