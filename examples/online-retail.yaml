# Online Retail (UCI 352; Chen, 2015), as one CSV file a day in retail/. It holds purchases only.
data:
  events:
    # Rows without a price are stock corrections. Cancellations have a negative value, and are rejected.
    sql: SELECT *, Quantity * UnitPrice AS value FROM 'retail/*.csv' WHERE UnitPrice > 0
  event: purchase
  columns: {timestamp: InvoiceDate, user_id: CustomerID, item_id: StockCode, price: UnitPrice}
  time_zone: Europe/London
