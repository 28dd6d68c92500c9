name: ray
address: null      # HOST:PORT or auto; unset, a Ray is started on this machine
