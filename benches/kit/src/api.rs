//! The JSON API of the `http-api` cases.
//!
//! Each of [`RESOURCES`] has five routes under `/api/NAME`: `GET` and `POST` at `/{account}`, and
//! `GET`, `PUT` and `DELETE` at `/{account}/{id}`. Around them all are two middlewares: the outer
//! copies [`REQUEST_ID`] to the reply, and the inner checks the [`TOKEN`].

/// The collections. The client uses one in the middle.
pub const RESOURCES: [&str; 20] = [
    "addresses",
    "alerts",
    "baskets",
    "coupons",
    "credits",
    "devices",
    "invoices",
    "messages",
    "offers",
    "orders",
    "parcels",
    "payments",
    "quotes",
    "receipts",
    "refunds",
    "returns",
    "reviews",
    "tickets",
    "vouchers",
    "wishes",
];

/// The value that `Authorization` must have.
pub const TOKEN: &str = "Bearer 5f0c2a7e9b314d68";

/// The header that is copied from request to reply.
pub const REQUEST_ID: &str = "x-request-id";

/// Its value in the client's requests.
pub const ID: &str = "8d1b6f42-07ce-4a59-b3e0-91c7d25a64f8";

/// The document that `PUT` sends and `GET` finds.
pub const ORDER: &str = concat!(
    r#"{"customer":"Northwind Garden Supplies","email":"purchasing@example.com","paid":true,"#,
    r#""created":1798902000,"address":"14 Harbour Road, Unit 3, Port Ellen PA42 7DY","#,
    r#""note":"Deliver to the side entrance between nine and five. The gate is locked at noon, so "#,
    r#"ring the bell marked Stores and wait. Pallets must not be stacked. Keep the seeds dry, and "#,
    r#"leave the delivery note with the clerk at the desk. Empty crates from the last visit "#,
    r#"are ready to collect.","lines":["#,
    r#"{"sku":"GS-10422","title":"Galvanised watering can with a brass rose, nine litres","#,
    r#""quantity":12,"cents":2450},"#,
    r#"{"sku":"GS-20871","title":"Bypass pruning shears with a replaceable steel blade","#,
    r#""quantity":30,"cents":1799},"#,
    r#"{"sku":"GS-33015","title":"Peat-free compost for seeds and cuttings, forty litres","#,
    r#""quantity":80,"cents":699},"#,
    r#"{"sku":"GS-41290","title":"Braided hose on a wall-mounted reel, twenty-five metres","#,
    r#""quantity":6,"cents":5900},"#,
    r#"{"sku":"GS-57733","title":"Wildflower seed mix for clay soil, five hundred grams","#,
    r#""quantity":45,"cents":1125}]}"#,
);

const _: () = assert!(ORDER.len() >= 1000 && ORDER.len() <= 1024);

/// The client's `PUT` of [`ORDER`], or else its `GET`.
pub fn request(is_put: bool) -> String {
    let rest = format!(
        "/api/orders/4711/90210 HTTP/1.1\r\nHost: localhost\r\nUser-Agent: bench-client/1\r\n\
         Accept: application/json\r\nAuthorization: {TOKEN}\r\nX-Request-Id: {ID}\r\n"
    );
    let content = format!("Content-Type: application/json\r\nContent-Length: {}", ORDER.len());
    if is_put { format!("PUT {rest}{content}\r\n\r\n{ORDER}") } else { format!("GET {rest}\r\n") }
}

/// The body of the reply to either request.
pub fn reply() -> String {
    format!(r#"{{"account":4711,"id":90210,"order":{ORDER}}}"#)
}

#[cfg(feature = "serde")]
pub use self::types::{Order, Stored};

#[cfg(feature = "serde")]
mod types {
    use serde::{Deserialize, Serialize};

    /// [`ORDER`](super::ORDER), parsed.
    #[derive(Deserialize, Serialize)]
    pub struct Order {
        customer: String,
        email: String,
        paid: bool,
        created: u64,
        address: String,
        note: String,
        lines: Vec<Line>,
    }

    #[derive(Deserialize, Serialize)]
    struct Line {
        sku: String,
        title: String,
        quantity: u32,
        cents: u64,
    }

    impl Order {
        /// The order that `GET` finds.
        pub fn stored() -> &'static Self {
            Box::leak(serde_json::from_str(super::ORDER).expect("the order is valid"))
        }
    }

    /// An order with the parameters of its path.
    #[derive(Serialize)]
    pub struct Stored<T> {
        /// The first parameter.
        pub account: u64,
        /// The second parameter.
        pub id: u64,
        /// The order, or a reference to it.
        pub order: T,
    }
}
