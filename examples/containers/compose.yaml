services:
  diary:
    image: busybox
    command: sh -c 'date >>/data/diary && cat /data/diary'
    user: "1000"
    network_mode: none
    volumes:
      - diary:/data

volumes:
  diary:
    name: diary
    driver: berth
    driver_opts:
      plugin: local
      owner: "1000"
      subPath: data
