services:
  masu:
    build: .
    # The keys, the time zone and whatever else packaging/masu.yaml names: see docs/install.md.
    env_file: .env
    ports:
      - 127.0.0.1:8787:8787
      - 127.0.0.1:8788:8788
    volumes:
      # The folder, since a mounted file goes stale when an editor replaces it.
      - ./packaging:/etc/masu:ro
      - data:/var/lib/masu
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # Docker's default of 10 seconds would cut running calls short.
    stop_grace_period: 2m

volumes:
  data:
