//! The shop's made-up staff, and a stand-in for the identity provider that gives them tokens.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::routing::get;
use axum::{Json, Router};
use chrono::{TimeDelta, Utc};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use remit_base::{Error, Result};
use serde_json::json;

const KEY_ID: &str = "demo";
const TOKEN_LIFETIME: TimeDelta = TimeDelta::days(30);

/// Someone who works at the shop.
pub struct Employee {
    /// What the identity provider knows them by, which as usual says nothing to a reader.
    id: &'static str,
    name: &'static str,
    group: &'static str,
}

/// The person whom the newcomer signs in as.
pub const MANAGER: Employee = Employee {
    id: "00u7f3k",
    name: "Maria Okafor",
    group: "finance",
};
/// The other person in finance.
pub const CONTROLLER: Employee = Employee {
    id: "00u2m9d",
    name: "Finn Larsen",
    group: "finance",
};
/// The person who approves most refunds.
pub const LEAD: Employee = Employee {
    id: "00u5c1x",
    name: "Lena Haddad",
    group: "leads",
};
/// A person who makes refunds by hand, and approves none.
pub const CLERK: Employee = Employee {
    id: "00u8q4t",
    name: "Sam Tanaka",
    group: "staff",
};

/// An identity provider with a new key of its own.
pub struct Login {
    /// The scheme and the host of the stand-in.
    pub origin: String,
    key: EncodingKey,
}

impl Login {
    /// Makes the identity provider that is served at `origin`.
    pub fn new(origin: String) -> Result<Self> {
        let pair =
            EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).map_err(Error::internal)?;
        let key = EncodingKey::from_ec_der(pair.to_pkcs8v1().map_err(Error::internal)?.as_ref());
        Ok(Self { origin, key })
    }

    /// Returns the routes by which Remit learns its key.
    pub fn routes(&self) -> Result<Router> {
        let issuer = self.issuer();
        let metadata = json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")});
        let mut key =
            Jwk::from_encoding_key(&self.key, Algorithm::ES256).map_err(Error::internal)?;
        key.common.key_id = Some(KEY_ID.to_owned());
        let keys = json!({"keys": [key]});
        Ok(Router::new()
            .route(
                "/login/.well-known/openid-configuration",
                get(Json(metadata)),
            )
            .route("/login/keys", get(Json(keys))))
    }

    /// Returns an access token for an employee.
    pub fn token_of(&self, employee: &Employee) -> Result<String> {
        let claims = json!({
            "iss": self.issuer(),
            "sub": employee.id,
            "aud": "remit",
            "azp": "back-office",
            "exp": (Utc::now() + TOKEN_LIFETIME).timestamp(),
            "name": employee.name,
            "email": format!("{}@shop.example", employee.name.to_lowercase().replace(' ', ".")),
            "groups": [employee.group],
        });
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(KEY_ID.to_owned());
        jsonwebtoken::encode(&header, &claims, &self.key).map_err(Error::internal)
    }

    fn issuer(&self) -> String {
        format!("{}/login", self.origin)
    }
}
