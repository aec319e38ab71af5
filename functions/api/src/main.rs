//! The Lambda function that serves GraphQL, the invoke and start routes, webhooks and the health
//! check.

fn main() -> Result<(), lambda_runtime::Error> {
    remit_sandbox::serve_if_child();
    remit_lambda::run(async |clients| {
        remit_lambda::serve(remit_api::routes(&clients.engine()?)).await
    })
}
