//! Signing in to the console. A pass stands for a credential and has no authority of its own. The
//! token, the issuer and the client are read again for each page, as they are for each request to
//! the API.

use remit_base::Result;
use remit_identity::{Credential, Pass};
use remit_login::Logins;

use crate::{Caller, Engine};

impl Engine {
    /// Returns the service that logs people in at an issuer.
    pub fn logins(&self) -> Logins {
        Logins::new(
            self.reader.storage.authenticator.clone(),
            self.connections.secrets.clone(),
        )
    }

    /// Issues a pass for a credential, and returns the pass's secret. The credential must be a full
    /// one, and its client must not be revoked.
    pub async fn sign_in(&self, pass: Pass, credential: Credential) -> Result<String> {
        let caller = Caller::new(credential, self.now());
        let storage = self.storage();
        // This is read before the check, so that a revocation in between ends the sign-in.
        let admission = storage.authenticator.admission(&caller.credential).await?;
        // Making a viewer checks the credential and its client.
        self.reader.viewer(&caller).await?;
        storage
            .passes
            .issue(pass, caller.credential, admission)
            .await
    }

    /// Returns the caller who holds the pass with this secret, unless they have been revoked at any
    /// time since it was issued.
    pub async fn signed_in(&self, pass: Pass, secret: &str) -> Result<Caller> {
        let received = self.now();
        let storage = self.storage();
        let (credential, admission) = storage.passes.redeem(pass, secret).await?;
        storage
            .authenticator
            .check_admission(&credential, &admission)
            .await?;
        Ok(Caller::new(credential, received))
    }

    /// Revokes the pass with this secret.
    pub async fn sign_out(&self, secret: &str) -> Result<()> {
        self.storage().passes.revoke(secret).await
    }
}
