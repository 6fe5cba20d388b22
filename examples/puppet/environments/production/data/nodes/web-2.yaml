profile::web::greeting: Hello from the second node
