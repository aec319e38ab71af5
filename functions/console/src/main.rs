//! Serves the console's pages.

fn main() -> Result<(), lambda_runtime::Error> {
    remit_lambda::run(async |clients| remit_lambda::serve(remit_console::routes(&clients.engine()?)).await)
}
