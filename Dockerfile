FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release && mkdir /data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/receipts /usr/local/bin/receipts
COPY --from=build --chown=nonroot:nonroot /data /data
WORKDIR /data
VOLUME /data
EXPOSE 8787 9090
ENTRYPOINT ["receipts", "proxy", "--listen", "0.0.0.0:8787", "--admin", "127.0.0.1:9090"]
